"""The command line as a function with the signature of `rigatino.inpaint`."""

import subprocess
import sys

import rigatino


def create_command_line_runner(output_directory, python=sys.executable):
    def run_command_line(image_path, mask_path, **options):
        output_path = output_directory / f"output{image_path.suffix}"
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        paths = [image_path, mask_path] if mask_path else [image_path]
        command = [python, "-m", "rigatino", "inpaint", *paths, "-o", output_path, *flags]
        completed = subprocess.run(command, capture_output=True, text=True, cwd=output_directory)
        if completed.returncode:
            raise rigatino.RigatinoError(completed.stderr)

    return run_command_line
