"""The ranking's chosen constants. The fitted ones are in `weights.json`.

They are round on purpose: the labelled queries cannot tell nearby values apart.
"""

# BM25's k1 and b. Code repeats what it is about, so counts saturate later than in prose.
CHUNK, FUNCTION, FILE = (2.0, 0.5), (3.0, 0.6), (4.0, 0.75)
COMPOUNDS = 0.5  # the weight of two neighbouring words joined, where a word has 1
NAME_WORDS = 3  # what a word of a file's name counts for in its text
MOST_RELATIVE = 1.5  # a test's score, where the best source has 1

# For the first look, where a file's best chunk and its whole text count 1 each.
GOOD_CHUNKS, FILE_NAME, FOLDER = 0.5, 0.5, 0.1
DOCUMENT_VECTOR = 0.3  # the share of a file's own vector, beside its best chunk's
POINTER = 0.4  # a name, frame, path or quote, where words and meaning together count 1

# What the best result gains from a model's second look. Scores are logarithms of odds.
LATE_INTERACTION, RERANKER = 4.0, 1.0

# What a file's further place is worth, beside another file that is as likely to be the answer.
# At 1, more reports get their function among ten results, and fewer get all their files.
FURTHER_PLACE = 0.3
FIRST_FILES = 3  # so many files come before any further place
SAME_FUNCTION = 0.1  # what a further place keeps if a better one is in its function

# The rest is for a question with details, such as a bug report.
MODEL_CHARS = 600  # of its title and prose, which is all that a model reads
# What a line with a term counts for, where the first line of prose counts 1.
IN_TITLE, IN_CODE = 2.0, 0.5
FADING_CHARS = 2000  # a line after this many characters counts half
QUERY_K1 = 2.0  # a term with this count has half the weight of the title's
REPORT_FIRST_FILES = 5  # a fix often spans files
REPORT_SEMANTIC_SHARE = 0.15  # a model reads only its start; more lowers the score of some projects
NAME_IN_PROSE, NAME_IN_CODE = 0.5, 0.3  # where a name in the title has 1
OUTER_FRAMES = 0.5  # added to a frame's divisor for each frame of this tree inside it
POINTED_CHUNK = 0.5  # the share of a frame or path that goes to its chunks, not its whole file
MODULE = 0.5  # how surely a dotted name means a file, where a path has 1
RARE_QUOTE = 10  # a quote counts in full if the rarities of its words add up to this
INNERMOST_FRAMES, BEFORE_FRAMES = 2, 3  # so many frames have at most so many results before them
