"""Every number by which a table fit decides, and why. `docs/results.md` has what they achieve."""

# Members and folds. A cell is one input of one row.
MEMBERS = 10  # One for each fold, so that every row is held out once.
FEWER_MEMBERS, FEWER_MEMBERS_CELLS = 4, 1_000_000  # On so much data they cost more and differ less.
FEWEST_FOLDS, MOST_FOLDS = 5, 10  # Each member trains on 80 to 90% of the rows.
FEWEST_ROWS_TO_HOLD_OUT = 20  # With less, a fold would be a single row.
ONE_FOLD_ROWS, ONE_FOLD_CELLS = 50_000, 2_000_000  # Past either, a copy for each fold is too dear.
MOST_HELD_OUT = 20_000  # That one fold then measures the error well enough.
MAX_CLASSES = 2000  # More labels than this are a quantity or an identifier.

# Rows are padded to a size with few significant bits, so that similar tables share programs.
COARSE_BITS, FINE_BITS, FINE_BITS_ROWS = 3, 5, 4096  # On many rows, padding outweighs compiling.

# Networks. The pairs are for fewer than MANY_ROWS, and for more, which support more weights.
MANY_ROWS, MANY_INPUTS = 2000, 50  # Many inputs also call for the wider ReLU layers.
LINEAR_ROWS_PER_INPUT = 100  # With fewer rows, a linear model may be all that they support.
SHALLOW_WIDTH = 16  # The prior switches off the neurons that are not needed.
DEEP_WIDTHS = 10, 16  # Two tanh layers, small enough for second-order steps.
RELU_WIDTHS = 64, 128  # First-order steps are cheap, and go better with spare neurons.

# Second-order training, by Bayesian regularization.
MOST_SECOND_ORDER_WEIGHTS = 800  # A step solves a system of this size.
MOST_SECOND_ORDER_WORK = 4e9  # rows × weights², the cost of JᵀJ.
SECOND_ORDER_EPOCHS = 120  # Most runs converge or give up before this.
FIRST_PENALTY = 0.002  # Weak, so that the network learns before the prior is estimated.

# First-order training, by AdamW. The pairs are as above.
BATCH_SIZES = 64, 128  # Few rows need many steps in each epoch.
LARGE_BATCH, LARGE_BATCH_ROWS = 256, 50_000  # Larger products use the processor better.
STEPS_PER_ROOT_ROW = 150, 200  # Steps grow as √rows: more data needs fewer passes.
FEWEST_EPOCHS, MOST_EPOCHS = 5, 600  # Huge tables are still seen often, and tiny ones soon done.
RATE_TIMES_ROOT_WEIGHTS = 2.2  # Adam moves each weight by about the rate, so a step is this long.
HIGHEST_RATE = 0.03  # That rule would be unstable for a tiny network.
DECAY_PER_STEP = 0.001  # Weights shrink by this share at the peak rate, whatever that is.
RISING_SHARE = 1 / 20  # The rate rises over this share of the steps, while Adam's moments settle.

# Checkpoints, as shares of the epochs. They are densest early, where the loss changes fastest.
CHECKPOINTS = (0.01, 0.025, 0.05, 0.1, 0.17, 0.27, 0.42, 0.65, 1)
LATEST_FIRST_CHECKPOINT = 6  # In epochs. A long run can overfit within its first hundredth.
WORTH_GOING_BACK = 1.01  # An earlier checkpoint must win by more than the noise of the folds.
GIVE_UP_AFTER = 0.25  # Of the epochs. Before that, a plateau says little.
WORTH_GOING_ON = 0.995  # A checkpoint that gains less than this does not pay for the next.

# Wild cells. `_data/outliers.py` has the test for them.
SUSPECT_RATIO = 2  # Worth a second fit: in the first, the damage narrows the gap to the next error.
WILD_RATIOS = 3, 6  # The least gap for a tail judged locally, and for one judged on seen rows.
MOST_SLIPS = 0.1  # If a larger share of the rows has a lone wild input, they are kept, bounded.
MOST_SET_ASIDE = 3  # With so many set aside, no more are looked for.

# Rows that belong together.
FEWEST_KEYS = 2, 5  # Groups, and times: with fewer, nothing can be held out.
LARGEST_GROUP = 0.75  # Of the rows. Holding out a larger one leaves too little to train on.
FEWEST_ROWS_TO_CHECK = 50  # With fewer, no second validation could be clearly worse.
CLEARLY_WORSE = 1.25  # With errors so much larger, a 95% interval covers only 88%.
STANDARD_ERRORS = 2.5  # And the difference must pass its noise by this much.
CONTROL_FOLDS = 7  # One row in so many is held out singly, for comparison.
CUTS = 0.4, 0.85  # The shares of the rows between which validation in time makes its cuts.
FEWEST_CUTS = 2  # There is one for each fold, but a single stretch may be a freak.
AHEAD = 1 / 3  # The share of the rows after a cut that are predicted: a usual test set.
PROBE_ROWS = 5000  # The second validation has as many networks as see about so many rows in all.
REHEARSED_SHARE = 0.05  # A candidate with less hardly changes the error.

# Intervals.
BAND_ROWS, MOST_BANDS = 60, 5  # The rows among which the gain from averaging is measured.
LEAST_LEFT = 1 / 4  # Of the members' squared error, in that of their mean.
OPTIMISM = 1.5  # Intervals widen by so many parts in n for each slope that n errors have set.
UNEVENNESS = 0.08  # And by this for each unit that log σ varies, since a steep curve is less sure.
FEWEST_INDEPENDENT = 25  # However alike the errors, intervals gain at most the margin of so many.

# The result.
LEAST_SHARE = 1e-4  # A candidate with less would only slow down every prediction.
CODE_VALUES = range(10, 101)  # So many whole numbers may be codes. Fewer are learned as they are.
