"""The entry point of a Bento. It serves the Bento's own source and models, whatever else is installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
sys.modules.pop("rigatino", None)  # BentoML first tries the tag `rigatino:VERSION` as an import path

from rigatino.service.bento import Rigatino  # noqa: E402

__all__ = ["Rigatino"]
