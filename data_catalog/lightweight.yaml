# The variant that won the Video Browser Showdown 2020. It is trained on the catalog's captions: see docs/training.md.
features:
  resnext: {family: timm, model: timm/resnext101_32x8d.fb_swsl_ig1b_ft_in1k}
  resnet: {family: timm, model: timm/resnet152.tv_in1k}
index:
  model: lightweight-w2vvpp
  train:
    features: [resnext, resnet]
    text: bow
    pca: 128
    loss: softmax
    feature_dropout: 0.7
    learning_rate: 0.0003
    min_count: 2
    epochs: 20
thumbnails:
  model: lightweight-dvtg
  train: {variant: joint, epochs: 8}

# `as_published: true` puts these in their place.
published:
  index:
    model: lightweight-w2vvpp
    train: {features: [resnext, resnet], text: bow, pca: 128}
  thumbnails:
    model: lightweight-dvtg
    train: {features: [resnext, resnet], variant: guided, word_vectors: stanfordnlp/glove/glove.840B.300d.zip}
