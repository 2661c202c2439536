// The pipe protocol; workers.py holds the other end.
//
// Request: the line "verb text_bytes (name rows cols)*", the text, then each array's float64
// values by row. Reply: the line "rows cols text_bytes", the values, then the text.
#pragma once

#include <cstdio>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

using Rows = Eigen::Matrix<double, -1, -1, Eigen::RowMajor>;
using Indices = std::vector<int>;

struct Request {
  std::string verb, text;
  std::map<std::string, Rows> arrays;

  const Rows& operator[](const std::string& name) const { return arrays.at(name); }
  double scalar(const std::string& name) const { return arrays.at(name)(0, 0); }
  Indices indices(const std::string& name) const {
    const Rows& found = arrays.at(name);
    return Indices(found.data(), found.data() + found.size());
  }
};

struct Reply {
  Rows values;
  std::string text;
};

inline bool receive(Request& request) {
  std::string line, name;
  if (!std::getline(std::cin, line))
    return false;
  std::istringstream header(line);
  size_t bytes, rows, cols;
  header >> request.verb >> bytes;
  request.text.resize(bytes);
  std::cin.read(request.text.data(), bytes);
  request.arrays.clear();
  while (header >> name >> rows >> cols) {
    Rows& array = request.arrays[name] = Rows(rows, cols);
    std::cin.read(reinterpret_cast<char*>(array.data()), array.size() * sizeof(double));
  }
  return bool(std::cin);
}

inline void send(const Reply& reply, FILE* pipe) {
  std::fprintf(pipe, "%td %td %zu\n", reply.values.rows(), reply.values.cols(), reply.text.size());
  std::fwrite(reply.values.data(), sizeof(double), reply.values.size(), pipe);
  std::fwrite(reply.text.data(), 1, reply.text.size(), pipe);
  std::fflush(pipe);
}
