"""Reading samples from files and pipes as people save them.

A file gives the values that its author meant, or an error that names the cause. Whatever a reader leaves out or had to
judge, it says in a warning. Messages name the command line's flags, since that is who calls this package.

    container -> arrays ------------------------------------------------> Table -> columns -> samples, stream
              -> arrow (Parquet, Arrow, JSON Lines) ------> cells, numbers ->
              -> records (text), excel, arff -> delimited ->
"""

import os

# Arrow's own allocator reserves a gigabyte of address space at once, which a limit such as `ulimit -v` would refuse.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
