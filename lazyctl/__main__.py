"""Run the command line as `python -m lazyctl`."""

from lazyctl.cli import app

if __name__ == "__main__":
    app(prog_name="lazyctl")
