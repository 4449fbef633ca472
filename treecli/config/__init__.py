"""What a user can ask for. Imports none of the heavy libraries, so that mistakes are reported at once."""
