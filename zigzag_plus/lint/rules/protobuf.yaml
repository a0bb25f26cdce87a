- code: PB001
  name: initializers-share-name
  category: protobuf
  severity: error
  message: initializers share a name.
  suggestion: Keep one, or rename the others.
  explanation: A reader takes one of them, and readers differ in which.

- code: PB002
  name: sparse-initializer-shares-name
  category: protobuf
  severity: error
  message: a sparse initializer has the name of another initializer.
  suggestion: Keep one, or rename the others.
  explanation: Dense and sparse initializers have one set of names between them.

- code: PB003
  name: attribute-in-several-fields
  category: protobuf
  severity: error
  message: an attribute has values in several fields.
  suggestion: Clear all but the field of its type.
  explanation: An attribute has a field for each type of value, and uses one.

- code: PB004
  name: reference-with-value
  category: protobuf
  severity: error
  message: an attribute has both a reference and a value.
  suggestion: Clear one of the two.
  explanation: >-
    With `ref_attr_name`, the value comes from the function's call. A default belongs in the function's
    `attribute_proto`.

- code: PB005
  name: data-in-wrong-field
  category: protobuf
  severity: error
  message: a tensor's data is in the field of another type.
  suggestion: Move the data, or correct `data_type`.
  explanation: Each element type has one list that may hold it, besides `raw_data`.

- code: PB006
  name: data-in-empty-tensor
  category: protobuf
  severity: error
  message: a tensor with no elements has data.
  suggestion: Correct its `dims`, or clear the data.
  explanation: One of its sizes is 0. A scalar has no sizes at all.

- code: PB007
  name: data-in-several-fields
  category: protobuf
  severity: error
  message: a tensor has data in several fields.
  suggestion: Keep one of them.
  explanation: Readers differ in which they take. This happens when `raw_data` is set and the list is not cleared.

- code: PB008
  name: strings-as-raw-bytes
  category: protobuf
  severity: error
  message: a tensor of strings is stored as raw bytes.
  suggestion: Put the strings in `string_data`.
  explanation: Raw bytes do not tell where one string ends.

- code: PB009
  name: data-inside-and-outside
  category: protobuf
  severity: error
  message: an external tensor also has data in the model.
  suggestion: Clear the data, or the `data_location`.
  explanation: Readers differ in which they take.

- code: PB010
  name: sparse-index-count
  category: protobuf
  severity: error
  message: a sparse tensor's indices do not match its values.
  suggestion: Give one index for each value.
  explanation: For N values, the indices have the shape [N], or [N, rank].

- code: PB011
  name: sparse-index-outside
  category: protobuf
  severity: error
  message: an index of a sparse tensor lies outside it.
  suggestion: Correct the index, or the tensor's `dims`.
  explanation: Indices count from 0, and none is negative.

- code: PB012
  name: sparse-indices-descend
  category: protobuf
  severity: error
  message: the flat indices of a sparse tensor do not ascend.
  suggestion: Sort the indices with their values, and merge those that repeat.
  explanation: Readers rely on the order to search the indices.

- code: PB013
  name: sparse-coordinates-descend
  category: protobuf
  severity: error
  message: the coordinates of a sparse tensor do not ascend.
  suggestion: Sort the rows with their values, and merge those that repeat.
  explanation: The rows are ordered by their first coordinate, then by their second, and so on.

- code: PB014
  name: duplicate-attribute
  category: protobuf
  severity: error
  message: a node has an attribute twice.
  suggestion: Keep one.
  explanation: This happens when an attribute is appended in order to change it. Readers differ in which they take.

- code: PB015
  name: malformed-attribute
  category: protobuf
  severity: error
  message: an attribute's name, type or value is missing or at odds.
  suggestion: Make it again with `onnx.helper.make_attribute`.
  explanation: A reader looks only in the field of the stated type, and would take the value as 0 or empty.

- code: PB016
  name: tensor-size-mismatch
  category: protobuf
  severity: error
  message: a tensor's data is not of the size of its shape.
  suggestion: Correct its `dims` or its data.
  explanation: The data is longer or shorter than the shape and the element type need, or a size is negative.

- code: PB017
  name: malformed-sparse-tensor
  category: protobuf
  severity: error
  message: a sparse tensor's parts are of the wrong shape or type.
  suggestion: Make it again with `onnx.helper.make_sparse_tensor`.
  explanation: It has sizes above 0, a list of values, and indices of the type INT64.

- code: PB018
  name: invalid-text
  category: protobuf
  severity: error
  message: a string is not UTF-8.
  suggestion: Export the model again.
  explanation: The file is damaged, or was written in another encoding. Nothing else in it is checked.

- code: PB019
  name: duplicate-function
  category: protobuf
  severity: error
  message: a function is defined twice.
  suggestion: Keep one, or give them different overloads.
  explanation: A call could mean either.

- code: PB020
  name: malformed-external-data
  category: protobuf
  severity: error
  message: the offset or the length of external data is no number of bytes.
  suggestion: Write it as a whole number from 0, or remove it.
  explanation: >-
    `external_data` holds its numbers as text, so anything can stand there.
