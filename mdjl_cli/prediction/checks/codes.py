"""Detect a coded covariate, such as sex as 0 and 1, that arrives with other codes than in training."""

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Patients
from mdjl_cli.prediction.bundle import Bundle


def check_covariate_codes(bundle: Bundle, patients: Patients, allow_shift: bool) -> list[str]:
    """Return a notice per covariate whose codes are those of training plus or minus 1.

    The check concerns the whole cohort, since the patients with a valid code are misread too.

    Raises:
        MdjlError: there is such a covariate, and `allow_shift` is false.
    """
    notices = []
    for name, (low, high) in bundle.ranges.codes.items():
        values = patients.clinical[name].dropna().astype(float)
        for offset in (1, -1):
            new_code, vacated_code = (high + 1, low) if offset > 0 else (low - 1, high)
            # With more than two codes, a small cohort can lack one end of the scale by chance.
            has_other_end = high - low == 1 or (values == vacated_code + offset).any()
            if has_other_end and (values == new_code).any() and not (values == vacated_code).any():
                notices.append(
                    f"Covariate {name} was coded from {low} to {high} in training, but seems coded from "
                    f"{low + offset} to {high + offset} here."
                )
    if notices and not allow_shift:
        raise MdjlError(
            f"{notices[0]} Recode it as in training. If the values are real, add allow_shift=true."
        )
    return notices
