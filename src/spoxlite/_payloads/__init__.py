"""Users' data, checked and turned into immutable protobuf wire bytes."""
