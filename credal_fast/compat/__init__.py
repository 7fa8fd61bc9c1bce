"""Stand-ins for other tools, with their arguments, defaults and result shapes. None imports the tool it replaces.

Import the one you need: `credal_fast.compat.sklearn`, `.alibi`, `.frouros`, `.geomloss`, `.kid` or `.cmmd`.
"""
