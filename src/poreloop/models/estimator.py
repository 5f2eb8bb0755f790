"""scikit-learn's conventions for a classifier, without the second that it takes to import."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np


@dataclass(eq=False)
class Estimator:
    """A subclass is a dataclass of its settings. It then works with `clone`, pipelines and cross-validation."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        if strange := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {', '.join(sorted(strange))}.")
        vars(self).update(settings)
        return self

    def check_settings(self) -> None:
        """Raise for a bad setting. Commands call this before they read any recording."""

    def predict(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def score(self, inputs: Any, labels: Any) -> float:
        return float(np.mean(self.predict(inputs) == np.asarray(labels, str)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())
