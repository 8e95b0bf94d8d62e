1 check samples/vector_add.ttir --launch auto --size out=999
