"""scikit-learn's 1,797 handwritten digits, for the demo: real images that need no download."""

import numpy as np

from protosemi_cli.data.dataset import Dataset, row_numbers, votes_of

TEST_EVERY = 5


class Digits:
    def training_set(self) -> Dataset:
        return self._part(is_test=False)

    def test_set(self) -> Dataset:
        return self._part(is_test=True)

    def usual_mistakes(self) -> dict[str, str]:
        """Asymmetric noise as Patrini et al. (2017) define it for digits."""
        return {"2": "7", "3": "8", "5": "6", "6": "5", "7": "1"}

    def _part(self, is_test: bool) -> Dataset:
        from sklearn.datasets import load_digits

        digits = load_digits()
        rows = (np.arange(len(digits.target)) % TEST_EVERY == 0) == is_test
        grey = (digits.images[rows] * 255 / 16).astype(np.uint8)
        names = digits.target[rows].astype(str).astype(object)
        return Dataset(
            ids=row_numbers(len(grey)),
            inputs=np.repeat(grey[..., None], 3, axis=3),
            votes=votes_of(names),
            truth=names,
            known_classes=list("0123456789"),
        )
