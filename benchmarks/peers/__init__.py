"""Other people's simulators and trainers, set up for comparison."""
