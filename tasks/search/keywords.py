"""The words that search offers as a person types."""

import functools
from collections import Counter

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.model_store import may_have_learned_from
from reelmill.models.words import telling_words
from reelmill.tasks.search import spaces
from reelmill.tasks.search.conditions import labels_of
from reelmill.tasks.search.corpus import Corpus

SENTENCES_READ = 50_000
EVERYDAY = """
aeroplane animal apple audience baby bag ball balloon basketball beach bear bed bedroom bench bicycle bird boat book
bottle boy bread bridge building bus cake camera candle car cartoon castle cat chair chart child church city classroom
cliff clock cloud coffee computer concert cooking couple cow crowd dancing desert desk diving doctor dog door dress
drinking driving drums eating elephant explosion face factory farm fence field fight fire fireworks fish flag flower
fog food football forest fountain fruit game garden girl glasses golf grass guitar gym hair hand harbour hat
helicopter horse hospital house ice insect interview island jacket jumping jungle keyboard kiss kitchen lake lamp
laptop laughing library logo man map market meeting microphone mirror monkey moon motorcycle mountain museum news
night ocean office painting park party phone piano pizza playground police pool rabbit race rain restaurant river
road robot rock roof running sand screen sheep ship shop singing skateboard skiing sky sleeping slide smoke snow sofa
soldier stadium stage stairs statue street suit sunset surfing swimming table teacher television tennis tent text
tower toy traffic train tree truck tunnel umbrella underwater uniform vegetable village walking wall water waterfall
wave wedding window woman writing yoga zebra zoo
""".split()


@functools.lru_cache(1)
def keywords(corpus: Corpus) -> list[str]:
    """The catalog's own words come first. A model with a vocabulary is offered no word that it lacks."""
    given = only(corpus.store.read("given_sentences"), "video_id", corpus.video_ids.filter(corpus.is_live))
    sentences = given["sentence"][:SENTENCES_READ].to_pylist()
    counts = Counter(word for sentence in sentences for word in telling_words(sentence) if word.isalpha())
    words = [*labels_of(corpus), *(word for word, _ in counts.most_common()), *EVERYDAY]
    if corpus.encoder.is_trained:
        card, space = spaces.trained(corpus.store, corpus.encoder)
        # Its vocabulary would give away the captions of a video that was removed.
        if not may_have_learned_from(corpus.store, card, corpus.store.read("removed")["video_id"].to_pylist()):
            words += space.bag_words
        words = list(filter(space.understands, words))
    return list(dict.fromkeys(words))
