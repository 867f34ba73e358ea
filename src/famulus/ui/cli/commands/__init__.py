"""One file per subcommand, exposing `command`. `prompt_size.py` is `prompt-size`, and `import_.py` is `import`.

The first line of a file's docstring is its line in `famulus --help`, which imports none of them.
Most commands need no file here, since they come from the features' operations. A group here gains those of its name.
"""
