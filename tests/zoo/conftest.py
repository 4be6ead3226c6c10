import sys

# It is written in the syntax of Python 3.12.
collect_ignore = ["autoencoder.py"] if sys.version_info < (3, 12) else []
