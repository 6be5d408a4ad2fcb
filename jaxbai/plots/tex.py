"""Users' text as LaTeX source that pdflatex sets with no package."""

import re
import unicodedata

from jaxbai.inputs.typed import one_line

_LIGATURE = re.compile(r"(?<=[-,'`!?])(?=[-,'`])")  # TeX would join these pairs into another sign.
_IN_TEXT = {sign: "\\" + sign for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as an argument of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_COMMANDS = """
    α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa
    λ lambda μ mu ν nu ξ xi π pi ρ rho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi χ chi ψ psi
    ω omega Γ Gamma Δ Delta ∆ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega
    ≤ le ≥ ge ≠ ne ≈ approx ∼ sim ∞ infty √ surd ∈ in → to ← leftarrow ℓ ell ★ star
""".split()
_IN_MATHS = (
    {sign: "\\" + name for sign, name in zip(_COMMANDS[::2], _COMMANDS[1::2], strict=True)}
    | {sign: f"_{digit}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {sign: f"^{digit}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {"⁻": "^-", "−": "-", "′": "'"}
)
# These are the further signs and the accents that pdflatex's default fonts have.
_SIGNS = "ŁłØøßÆæŒœı¡¿£€¥§©®°±µ·×÷–—‘’“”•…"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"


def escaped(text: str) -> str:
    signs = unicodedata.normalize("NFC", one_line(text))
    return _LIGATURE.sub("{}", "".join(map(_set, signs)))


def _set(sign: str) -> str:
    if sign in _IN_MATHS:
        return f"${{}}{_IN_MATHS[sign]}$"
    base, *accents = list(unicodedata.normalize("NFD", sign))
    if sign.isascii() or sign in _SIGNS or (sign < "\u0180" and accents and accents[0] in _ACCENTS):
        return _IN_TEXT.get(sign, sign)
    # XeLaTeX and LuaLaTeX take any sign. pdflatex gets its plain letter, or else its number.
    plain = base if base.isascii() and base.isalpha() else f"(U+{ord(sign):04X})"
    return rf"{{\ifdefined\Umathchar {sign}\else {plain}\fi}}"
