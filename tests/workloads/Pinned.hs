-- Fills 200 MiB of pinned byte strings, and keeps them.
module Main (main, fillPinned) where

import qualified Data.ByteString as B

{-# NOINLINE fillPinned #-}
fillPinned :: Int -> IO [B.ByteString]
fillPinned 0 = pure []
fillPinned n = do
  chunk <- pure $! B.replicate (4 * 1024 * 1024) (fromIntegral n)
  rest <- fillPinned (n - 1)
  pure (chunk : rest)

main :: IO ()
main = print . sum . map (fromEnum . B.last) =<< fillPinned 50
