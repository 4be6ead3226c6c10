"""Scripts for working on typedtensor. They are not part of the package."""
