"""What only reads the files of earlier releases. Nothing here is written any more."""
