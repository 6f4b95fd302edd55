"""An ONNX file of standard operators. Its `metadata_props` hold our metadata."""

from pathlib import Path
from typing import Any

from keras_softtree.errors import InputError
from keras_softtree.extras import require_extra
from keras_softtree.formats.format import METADATA, Format, Runtime
from keras_softtree.formats.single_file import SingleFile

_SUFFIX = ".onnx"


def _write(endpoint: Any, draft: Path, *_: Any) -> None:
    from keras_softtree.formats.onnx_writer import write

    write(endpoint, draft)


def _session(path: Path) -> Any:
    """From bytes, so that the model cannot name other files to read its weights from."""
    require_extra("onnx")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])


def _read_metadata(path: Path) -> bytes:
    require_extra("onnx")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        entries = onnx.load_model_from_string(path.read_bytes()).metadata_props
    except DecodeError as error:
        raise KeyError(METADATA) from error
    return bytes({entry.key: entry.value for entry in entries}[METADATA].encode())


def _load(path: Path, columns: Any) -> Runtime:
    session = _session(path)
    names = [output.name for output in session.get_outputs()]
    floats = {each.name for each in session.get_inputs() if each.type == "tensor(float)"}

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        typed = {k: v.astype("float32") if k in floats else v for k, v in inputs.items()}
        return dict(zip(names, session.run(names, typed), strict=True))

    return run


_FILE = SingleFile("an ONNX export", _SUFFIX, _read_metadata)


def _check_target(target: Path, overwrite: bool) -> Path:
    require_extra("onnx")
    if target.suffix.lower() != _SUFFIX and not target.is_dir():
        raise InputError(f"The name of an ONNX file must end in {_SUFFIX}, and {target} does not.")
    return _FILE.check_target(target, overwrite)


FORMAT = Format(
    tolerances={None: 1e-4},
    takes_scores_only=True,
    check_target=_check_target,
    write=_write,
    publish=_FILE.publish,
    find=lambda path: path if path.is_file() and path.suffix.lower() == _SUFFIX else None,
    read_metadata=_read_metadata,
    load=_load,
)
