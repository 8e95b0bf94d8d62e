0 check samples/attention_causal.ttir --launch auto --target all
