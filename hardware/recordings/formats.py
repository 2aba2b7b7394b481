"""Opening a recording, whatever its kind."""

from pathlib import Path
from pkgutil import resolve_name

from tiller.common.errors import UserError
from tiller.envs.vehicles import Vehicle
from tiller.hardware.recordings.bag import BAG_SUFFIXES, bag_files, read_bag
from tiller.hardware.recordings.drive_log import log_folder, read_drive_log
from tiller.hardware.recordings.recording import Recording, Topics

# Single files by their suffix. Each reader is imported only when it is needed.
READERS = {".csv": "thrust_log:read_thrust_log", ".tlog": "mavlink_log:read_mavlink_log"}


def open_recording(path: Path, topics: Topics | None = None, vehicle: Vehicle | None = None) -> Recording:
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if folder := log_folder(path):
        return read_drive_log(folder)
    if bag_files(path):
        return read_bag(path, topics or Topics(), vehicle)
    if path.is_file() and (reader := READERS.get(path.suffix.lower())):
        recording: Recording = resolve_name(f"tiller.hardware.recordings.{reader}")(path)
        return recording
    suffixes = ", ".join([*BAG_SUFFIXES, *READERS])
    raise UserError(
        f"{path} is no recording: give one drive's folder, a bag's folder, or a file in {suffixes}"
    )
