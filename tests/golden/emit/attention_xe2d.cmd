0 emit samples/attention_causal.ttir --launch auto --target xe2d
