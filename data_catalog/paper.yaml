# The features and text encoders of both papers. It needs C3D's weights, GloVe and captions: see docs/training.md.
features:
  resnext: {family: timm, model: timm/resnext101_32x8d.fb_swsl_ig1b_ft_in1k, crops: 10}
  resnet: {family: timm, model: timm/resnet152.tv_in1k, crops: 10}
  c3d: {family: c3d, model: c3d.pickle}
index:
  model: paper-w2vvpp
  train:
    features: [resnext, resnet, c3d]
    text: bow-w2v-bert
    word_vectors: stanfordnlp/glove/glove.840B.300d.zip
    freeze_bert: true
    loss: softmax
    feature_dropout: 0.7
    learning_rate: 0.0003
    min_count: 2
    epochs: 20
thumbnails:
  model: paper-dvtg
  train: {variant: joint, epochs: 8}

# `as_published: true` puts these in their place.
published:
  index:
    model: paper-w2vvpp
    train: {features: [resnext, resnet], text: bow-w2v-bert, word_vectors: stanfordnlp/glove/glove.840B.300d.zip}
  thumbnails:
    model: paper-dvtg
    train: {features: [c3d], variant: guided, word_vectors: stanfordnlp/glove/glove.840B.300d.zip}
