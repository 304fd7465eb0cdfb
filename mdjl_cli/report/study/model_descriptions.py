"""Describe each model for a methods paragraph, from its stored settings."""

from collections.abc import Mapping
from typing import Any

from mdjl_cli.report.time_axis import TimeAxis

ModelSettings = Mapping[str, Any]  # the `model` section of a run's or a bundle's settings
DBN_CITATION = "after Hassanzadeh and Wang (2021)"
MODEL_DESCRIPTIONS = {
    "clinical_cox": "a Cox model of the covariates alone, with a weak ridge penalty",
    "ridge_cox": "a Cox model with a ridge penalty",
    "lasso_cox": "a Cox model with a lasso penalty",
    "signature": (
        "a signature: a weighted sum of the features that jointly best approximate the risk of a "
        "Bayesian ensemble of Cox models"
    ),
    "ensemble": (
        "a Bayesian ensemble of Cox models on the normal scores of each feature's training ranks, whose "
        "members differ in the prior variance of each view and are weighted by their marginal likelihood"
    ),
    "mkl_cox": "multiple kernel learning with the Cox loss, on features selected by mRMR",
    "dbn": f"a deep belief network on features selected by mRMR, {DBN_CITATION}",
    "crossae": "a cross-view autoencoder with the Cox loss, after Tong et al. (2020)",
    "deepsurv": "a Cox network on the concatenated views, after DeepSurv (Katzman et al., 2018)",
    "dlmr": (
        "a highway network with the Cox loss on averaged view embeddings, after Cheerla and Gevaert (2019)"
    ),
    "mdnnmd": "a network per view with the Cox loss, on features selected by mRMR, after Sun et al. (2018)",
    "vaecox": (
        "a variational autoencoder whose encoder is fine-tuned on the Cox loss, after Kim et al. (2020)"
    ),
}
REPRESENTATIONS = {
    "pairwise": "the outer products of each pair of view embeddings",
    "common": "the mean of the view embeddings",
    "concatenated": "the concatenated views",
}
GRAPHS = {
    "learned": "with a patient graph fused from that representation",
    "raw": "with a patient graph fused from the views themselves",
    "none": "without a patient graph",
}
PUBLISHED_VARIANT = ("pairwise", "learned", False)


def is_custom_estimator(model: ModelSettings) -> bool:
    """Return whether `model` is a custom estimator, which is stored by its import path."""
    return model["estimator"] not in (*MODEL_DESCRIPTIONS, "mdjl", "svm", "score")


def describe_model(model: ModelSettings) -> str:
    """Return the noun phrase that completes "The model was"."""
    estimator = model["estimator"]
    if estimator == "mdjl":
        return _describe_mdjl(model)
    if estimator == "svm":
        kind = "a Laplacian" if any(model["intrinsic"]) else "a"
        kernel = "a Gaussian" if model["sigma"] else "a linear"
        return f"{kind} support vector machine with {kernel} kernel, on features selected by mRMR"
    if estimator == "score":
        source = f"the column {model['column']}" if model["column"] else "a sum with given weights"
        return f"an existing score, {source}, which was neither refitted nor reversed"
    return MODEL_DESCRIPTIONS.get(estimator, f"the estimator {estimator}")


def describe_hyperparameters(model: ModelSettings, axis: TimeAxis) -> list[str]:
    """Return sentences on the main hyperparameters of `model`.

    Each sentence covers few hyperparameters, because it is omitted if tuning candidates differ in it.
    """
    if is_custom_estimator(model):
        return []
    details = []
    if "n_penalties" in model:
        details.append(
            f"The penalty was selected by cross-validation with up to {model['folds']} folds within the "
            "training set."
        )
    if model["estimator"] == "signature":
        candidate_phrase = " from prespecified candidates" if model["candidates"] else ""
        details.append(f"At most {model['size']} features were selected{candidate_phrase}.")
    if model["estimator"] == "score" and model["allow_missing"]:
        details.append(
            "Missing scores were imputed with the training median."
            if model["column"]
            else "Features absent from the cohort were omitted from the sum."
        )
    if "horizon" in model:
        event = axis.endpoint.event
        horizon = f"the training patients' median time of {event}"
        if model["horizon"]:
            horizon = axis.format_time(model["horizon"])
        details.append(f"It classified {event} before {horizon}; patients censored earlier were unlabelled.")
    if model.get("use_unlabelled") is False:
        details.append("Unlabelled patients were excluded from pre-training.")
    if model["estimator"] == "mdjl" and model["graph"] != "none":
        details += _describe_fusion(model["fusion"])
    if "epochs" in model:
        details.append(_describe_training(model))
    if model.get("precision"):
        details.append(f"Its large matrix products were computed in {model['precision']} during training.")
    return details


def _describe_mdjl(model: ModelSettings) -> str:
    variant = model["representation"], model["graph"], model["compact"]
    name = "MDJL" if variant == PUBLISHED_VARIANT else "a variant of MDJL"
    if model["compact"]:
        name = f"a compact approximation of {'MDJL' if variant[:2] == PUBLISHED_VARIANT[:2] else name}"
    network = f"a Cox network on {REPRESENTATIONS[variant[0]]}, {GRAPHS[variant[1]]}"
    return f"{name} (Hao, Jing and Sun, 2022): {network}"


def _describe_fusion(fusion: Mapping[str, Any]) -> list[str]:
    rule = "normalised after every iteration" if fusion["rule"] == "snf" else "exactly as published"
    return [
        f"The graph's similarity network fusion was {rule}.",
        f"It used K = {fusion['K']} neighbours and T = {fusion['T']} iterations.",
        "Each test patient was attached to the training graph only.",
    ]


def _describe_training(model: ModelSettings) -> str:
    def limit_epochs(epochs: int) -> int:
        return min(epochs, model.get("max_epochs") or epochs)

    phases = []
    if model.get("pretrain_epochs"):
        phases.append(f"pre-trained for {limit_epochs(model['pretrain_epochs'])} epochs and")
    if model["estimator"] == "dbn":
        phases.append(f"fine-tuned for up to {limit_epochs(model['epochs'])} epochs, with early stopping")
    else:
        phases.append(f"trained for {limit_epochs(model['epochs'])} epochs")
    return f"The network was {' '.join(phases)}."
