"""Where input comes from: listing files and opening their bytes."""
