"""Keys to state rows, and the update rules."""
