"""The option of an entry that has several parts."""

import argparse


def add_parts(parser, parts):
    """Let the command name any of `parts`, as `options.parts`. By default it runs them all."""

    def part(name):
        if name not in parts:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(parts)}")
        return name

    parser.add_argument("parts", nargs="*", type=part, default=list(parts), help=", ".join(parts))
