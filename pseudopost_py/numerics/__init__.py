"""Arrays in, arrays out. Nothing here knows of Stan or of names."""
