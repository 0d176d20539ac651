"""Converts the arrays of an `identity.npz` of format 1 or 2 to the current format."""

from typing import Any

from face_svm_ros.svm.model_files import SHIPPED_MODEL_DIRECTORY, read_arrays

_RENAMED_KEYS = {
    "framing": "embedder.preprocessor",
    "network_hash": "embedder.network_hash",
    "clear_length": "embedder.reference_length",
}
# Format 2 raised a network's threshold by up to 0.2 for a face that was lit like the enrolled ones.
# This constant offset gives no more false positives on same-camera impostors.
_LIGHTING_OFFSET = 0.08
# Both formats expressed their other limits in standard deviations of the impostor scores.
_STREAM_MARGIN, _REJECT_MARGIN, _OUTLIER_MARGIN = 0.4, -2.75, -4.0
_OLD_GALLERY_DECADES = 0.3  # They were calibrated for 5 people, and format 3 is for 10.


def migrate_identity_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    version = arrays["format_version"].item()
    if version not in (1, 2):
        return arrays
    # The nested models, whose keys have a dot, are fields of the embedder in format 3.
    migrated = {
        _RENAMED_KEYS.get(key, f"embedder.{key}" if "." in key else key): value
        for key, value in arrays.items()
    }
    if version == 1:  # Format 1 has no occlusion classifier.
        shipped = read_arrays(SHIPPED_MODEL_DIRECTORY / "identity.npz")
        migrated |= {key: shipped[key] for key in shipped if key.startswith("embedder.cover.")}
    # Both formats have a threshold per level of sample diversity. The highest is safe for all.
    threshold = arrays["calibration.bars" if version == 1 else "calibration.thresholds"].max()
    impostor_stddev = arrays["calibration.spread"]
    increase_per_decade = arrays["calibration.rises"].max()
    margin = _LIGHTING_OFFSET if "framing" in arrays else _STREAM_MARGIN * impostor_stddev
    return migrated | {
        "max_density": arrays.get("usual_crowding", 0 * impostor_stddev),
        "thresholds.accept": threshold + margin + _OLD_GALLERY_DECADES * increase_per_decade,
        "thresholds.reject": threshold + _REJECT_MARGIN * impostor_stddev,
        "thresholds.match": threshold + margin,
        "thresholds.mismatch": threshold + _REJECT_MARGIN * impostor_stddev,
        "thresholds.outlier": threshold + _OUTLIER_MARGIN * impostor_stddev,
        "thresholds.rise_per_decade": increase_per_decade,
    }
