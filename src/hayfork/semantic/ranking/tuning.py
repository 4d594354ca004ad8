"""The ranking's constants. `python -m benchmarks.ranking signals` shows what each is worth.

They are round on purpose: the labelled queries cannot tell nearby values apart.
"""

# BM25. Code repeats what it is about, so counts saturate later than in prose.
CHUNK_K1, CHUNK_B = 2.0, 0.5
FILE_K1, FILE_B = 4.0, 0.75
COMPOUNDS = 0.5  # the weight of two neighbouring words joined, where a word has 1
# How many occurrences in a chunk's body it is worth if a word is...
SYMBOL_WORDS = 2.0  # in a name that the chunk defines or lies in
PATH_WORDS = 2.0  # in its path

# Added to a chunk's score by words, of which the best is 1.
WHOLE_FILE = 1.0
GOOD_NEIGHBOURS = 0.5
# The share of a file's vector in its chunks' cosines.
DOCUMENT_VECTOR = 0.3
BROAD_DOCUMENT_VECTOR = 0.8  # for a question about the whole tree

RANK_OFFSET = 10
MARGIN = 0.5  # the share of a list's vote that follows its scores instead of its ranks

# Added to the fused score, of which the best possible is 1.
FILE_NAME = 0.3
DEFINITION = 1.0  # when the query is a name
MENTIONED_NAME = 0.3  # when it holds one
OVERVIEW = 1.5
LATE_INTERACTION = 0.5
RERANKER = 0.3

MINOR_FILE = 0.4  # the factor for a test, an example or the like
# A file's second place keeps this much of its score, and each further one a little less.
SECOND_PLACE, FURTHER_PLACES = 0.6, 0.1

# The rest is for a question with details, such as a bug report.
MODEL_CHARS = 600  # of its title and prose, which is all that a model reads
# What a line with a term counts for, where the first line of prose counts 1.
IN_TITLE, IN_CODE = 2.0, 0.5
FADING_CHARS = 2000  # a line after this many characters counts half
QUERY_K1 = 2.0  # a term with this count has half the weight of the title's
DETAILS = 1.0  # the weight of the whole text's scores, where the title's have 1
REPORT_MARGIN = 1.0  # `MARGIN` of the lexical list: many words make its scores reliable
REPORT_SECOND_PLACE = 0.65  # a report identifies its file better than its function
REPORT_SEMANTIC_SHARE = 0.3  # a model reads only its start
DETAIL_IN_FILE_NAME = 0.3
NAME_IN_PROSE, NAME_IN_CODE = 0.5, 0.3  # where a name in the title has 1
OUTER_FRAMES = 0.5  # added to a frame's divisor for each frame of this tree inside it
POINTED_CHUNK = 0.5  # the share of a frame or path that goes to its chunks, not its whole file
MODULE = 0.5  # how surely a dotted name means a file, where a path has 1
RARE_QUOTE = 10  # a quote counts in full if the rarities of its words add up to this
# Added to the fused score.
TRACEBACK = 0.5
PATH = 0.3
QUOTE = 0.4
