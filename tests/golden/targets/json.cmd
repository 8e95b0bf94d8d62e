0 targets tma aie2-mem --format json
