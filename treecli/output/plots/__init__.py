"""Pictures. Each module returns matplotlib figures, and is imported only when one is wanted."""
