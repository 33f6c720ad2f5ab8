"""Tables in, measurements out. Nothing here opens a file or prints."""
