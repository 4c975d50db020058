"""`python -m boxcar` is the boxcar command, for when pip's folder of scripts is not on the PATH."""

from boxcar._program import launch

if __name__ == "__main__":
    launch()
