"""Reading samples from files as people save them.

A file gives the numbers that its author meant, or an error that names the cause. Whatever a reader leaves out or had to
judge, it says in a warning. Messages name the command line's flags, since that is who calls this package.

    container -> arrays | parquet | excel | delimited -> Table -> columns -> missing -> samples
                                    (layout, numbers, grid)
"""
