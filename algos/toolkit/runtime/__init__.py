"""What only `Run` reads: folders, checkpoints, validation and export."""
