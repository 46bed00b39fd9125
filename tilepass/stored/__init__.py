"""What only reads the files of earlier releases. Nothing here is written any more.

The runner reads ``unguarded``, so neither that nor this file may import a library.
"""
