"""A module for each command. Its `register` adds it to the command line."""
