corpus:
  name: fillets
  language: cs
