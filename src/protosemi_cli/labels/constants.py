"""Every tuned number of the label model. `benchmarks/ablations.py` measures what each one buys."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Constants:
    # The judges.
    whitening: float = 0.25  # The power of its variance that divides each principal component. 0.5 evens them out.
    kernel_sharpness: float = 2.0
    ridge_penalty: float = 0.5
    neighbour_sharpness: float = 15.0
    rarer_disputes: float = 8.0  # Labels of near-copies differ this much more rarely than those of look-alikes.

    # The objective.
    rounds: int = 6  # In each, the judges learn from the beliefs of the round before.
    most_errors: float = 2.5  # In any reading, the judges err on at most this multiple of the rows near a boundary.
    boldness: float = 2.2  # The likely reading allows the judges their estimated error rate, divided by this.
    error_growth: float = 1.7  # Their error rate grows as this power of the share of rows near a boundary.
    teaching_trust: float = 0.75  # The likely reading's weight in what is taught. All of it would feed on itself.
    clear_share: float = 0.5  # Confusions are counted on this share of each class, where the judges are surest.
    clean_prior: float = 2.0  # Pulls the noise rate toward zero, by about this many standard errors.
    confusion_prior: float = 60.0  # Rows' worth of belief that all classes are confused alike.
    bias_deviation: float = 0.25  # Of the prior on a class's bias, which could otherwise absorb one-sided noise.
    balance: float = 0.04  # The strength of the prior that classes of nearly equal size are equal.

    # The evidence.
    slips_bar: float = 9.0  # In nats, for a few slips. Judges err together, so clean labels can come near it.
    confusion_bar: float = 0.3  # Reaching this bar or the next opens the way for the likely reading.
    excess_bar: float = 1.2
    conceded_trust: float = 0.3  # The likely reading's weight where the signs only come near their bars.
    fewest_dimensions: int = 40  # With fewer, neighbours are near even where classes overlap wholly.

    # The corrections, the flags and the stated probabilities.
    rarity_power: float = 2.0  # Leaving a class for a larger one takes odds of this power of their ratio.
    temperature: float = 1.6  # Softens the likely reading.
    trusted_flag_above: float = 0.2  # The most that the next may be under the likely reading, whose doubts are rare.
    flag_above: float = 0.45  # A label's probability of being wrong, where the judges are sharp and the noise plain.

    # Learning from decisions.
    local_variance: float = 20.0  # Of the correction that near rows share.
    shared_variance: float = 1.0  # Of the correction that rows with one label, or one prediction, share.
    random_share: float = 0.1  # Of the questions, once the first estimate is in.
