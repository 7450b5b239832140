"""What a task does to its batches."""
