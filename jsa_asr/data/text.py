"""The one normaliser, for transcripts, LM text, references and hypotheses."""

import unicodedata
from collections.abc import Iterable

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED_LETTER = regex.compile(rf"[[{_UNSPACED}]&&\p{{L}}]", regex.V1)
_LETTER = regex.compile(r"\p{L}")
# Soft hyphens, direction marks and variation selectors. The zero-width space and the two joiners carry meaning.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--[\u200b-\u200d]]+", regex.V1)
_APOSTROPHE = regex.compile(r"[’‘`´]|(?<=[\p{L}\p{M}\p{N}])ʼ(?=[\p{L}\p{N}])")
_RUN = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"
# Runs of letters, joined by an apostrophe (between Chinese letters it is a quotation mark) or a zero-width joiner.
_WORD = regex.compile(rf"{_RUN}(?:(?:'(?![{_UNSPACED}])(?<![{_UNSPACED}]')|[\u200c\u200d]\p{{M}}*){_RUN})*")
_WORD_OR_UNSPACED_LETTER = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[^ {_UNSPACED}]+")
_SPACED_WORD = regex.compile(rf" ?(?:{_WORD_OR_UNSPACED_LETTER.pattern})")


def normalise(text: str) -> str:
    """Lower-case NFC words with one space between them.

    Letters, their marks and digits are kept, and so is an apostrophe inside a word, always as `'`. Punctuation and
    symbols separate words. Normalising twice changes nothing.
    """
    if text.isascii():
        return " ".join(_WORD.findall(text.lower().replace("`", "'")))
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("İ", "i").lower()
    return " ".join(_WORD.findall(_APOSTROPHE.sub("'", unicodedata.normalize("NFC", text))))


def split_words(text: str) -> list[str]:
    """What gets a time and a confidence in a normalised text: words, or letters where the script has no spaces."""
    return _WORD_OR_UNSPACED_LETTER.findall(text)


def spaced_words(text: str) -> list[str]:
    """As `split_words`, each with the space before it, so that they join up again. The first has one too."""
    return _SPACED_WORD.findall(f" {text}")


def written_without_spaces(texts: Iterable[str]) -> bool:
    """Whether most letters are of a script that does not mark words, such as Chinese or Thai. CER then leads."""
    unspaced = letters = 0
    for text in texts:
        unspaced += len(_UNSPACED_LETTER.findall(text))
        letters += len(_LETTER.findall(text))
    return unspaced > letters / 2
