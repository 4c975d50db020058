"""Talks to a server. It imports nothing at first but grpcio, protobuf and numpy."""
