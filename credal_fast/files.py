"""Read files and pipes as people save them. The `credal-fast` command reads all its input with these."""

from credal_fast._inputs.reader import Reader
from credal_fast._io.api import batches, read

__all__ = ["Reader", "batches", "read"]
