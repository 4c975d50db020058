"""Runs a model on this machine, in a child process that only its owner can reach."""
