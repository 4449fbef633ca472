"""Features of words and characters, from free text and from the spelling of levels."""
