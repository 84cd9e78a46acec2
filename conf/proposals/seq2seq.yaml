# The attention decoder searches and draws the tail, and the CTC head only rescores. Not run at full size.
model:
  proposal: {search: attention, tail: attention, ctc_share: 0.5}
pretrain:
  proposal: {beam: 8, nbest: 8}
  channel: {beam: 8, nbest: 8}
jsa: {beam: 8, nbest: 8}
decode: {beam: 16, nbest: 16, searches: 10}
