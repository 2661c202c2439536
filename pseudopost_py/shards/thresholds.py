"""The numbers that steer and judge a fit in shards."""

# A shard may say almost nothing along some direction, and noise can then make its precision
# negative. These are the least shares of the posterior's precision that a shard's likelihood, and
# the product of all the others, are taken to hold.
WEAKEST_SITE, WEAKEST_CAVITY = 0.05, 0.01
PRIOR_DRAWS = 400  # A prior is nearly quadratic over a posterior, so few draws fit it.
DISAGREEMENT_LEVEL = 1e-3  # for all coordinates together, so that sound data rarely warn
# Climbs that end within this many sds have found one mode. The prior's curvature is taken as near.
SAME_MODE, BESIDE_THE_MODE = 0.1, 0.01

# Expectation propagation --------------------------------------------------------------------------
# The first fits of a shard only bring the sites close. They have this many draws, or this many for
# each shared coordinate, which control variates need.
FIRST_DRAWS, DRAWS_PER_SHARED = 600, 40
# Nearly whole steps converge fastest. The step is halved, to a limit, whenever an update is larger
# than the last and than `DIVERGING` standard deviations.
DAMPING, LEAST_DAMPING, DIVERGING = 0.9, 0.1, 0.5
# An update is noise if it moves no mean or log sd by more than this, plus these Monte Carlo errors.
TOLERANCE, NOISE_MARGIN = 0.03, 3.5
CLOSE = 0.3  # After an update within this of noise, the damping leaves no more than the tolerance.
EFFECTIVE_SHARE = 0.25  # EP stops at the precision of this share of `draws`, as NUTS often has.
DRAWS_MARGIN = 1.2  # on the draws that seem needed for that, so that one more iteration does it
LONGEST_FIT = 4  # times `draws`, for one shard in one iteration
MOST_SKEW = 2  # An exponential's; sums of cumulants are a first-order result, and fail beyond it.
# The final weights get this many proposals for each draw, and must be worth this share of the
# draws.
PROPOSALS_PER_DRAW, LEAST_ESS_SHARE = 3, 0.1

# Shards of the same groups ------------------------------------------------------------------------
MOST_REFINEMENTS = 6  # Each narrows the proposals severalfold; by now the fit cannot improve.
