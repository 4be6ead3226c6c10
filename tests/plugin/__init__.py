"""Evidence that the plugin agrees with the run time, on programs that it was not written against."""
