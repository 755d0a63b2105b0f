"""The success and precision plots. matplotlib is the extra `plot`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edgetrack.evaluation.sot_metrics import ERROR_THRESHOLDS, IOU_THRESHOLDS, Metrics


def draw_curves(metrics_by_method: dict[str, Metrics], path: Path) -> None:
    """Writes both plots to `path`. A curve with NaN values is drawn as its finite points."""
    figure = Figure(figsize=(11, 4.4), dpi=110, layout="constrained")
    panels = (
        ("success", IOU_THRESHOLDS, "auc", "IoU threshold"),
        ("precision", ERROR_THRESHOLDS, "p20", "Centre error threshold (px)"),
    )
    for panel_index, (curve_name, thresholds, metric_name, x_label) in enumerate(panels, 1):
        axes = figure.add_subplot(1, 2, panel_index)
        ranked = sorted(
            enumerate(metrics_by_method.items()), key=lambda item: -item[1][1].values[metric_name]
        )
        for index, (method, metrics) in ranked:
            fractions = getattr(metrics, curve_name)
            style = "o" if np.isnan(fractions).any() else "--" if index >= 10 else "-"
            label = f"{method} {metrics.values[metric_name]:.3f}".replace("$", r"\$")  # no mathtext
            axes.plot(thresholds, fractions, style, color=f"C{index}", label=label)
        axes.set(title=curve_name.capitalize(), xlabel=x_label, ylabel="Fraction of frames")
        axes.set(xlim=(0, thresholds[-1]), ylim=(0, 1))
        axes.grid(alpha=0.3)
        axes.legend(title=metric_name, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path)
